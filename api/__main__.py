from metareason.cli import main

main()
