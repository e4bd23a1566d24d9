"""Patent files in, a line or a row for each record out. The command line and the app both go through here."""
