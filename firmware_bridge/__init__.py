"""Wire protocols, serial links and tag replay."""
