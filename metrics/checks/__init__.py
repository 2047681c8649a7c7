"""Reading the claims in a piece of working, and telling a false one from one that could be meant as true."""
