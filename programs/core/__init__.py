"""What every program is made of: settings, roles and the record of its steps."""
