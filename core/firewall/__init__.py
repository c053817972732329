"""Reading, opening and restoring this machine's firewall."""
