"""NetBox, set up as its makers advise and filled with the same fleet."""
