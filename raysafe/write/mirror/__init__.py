"""Write one output file for each input file, under its name and with its rows in their order."""
