"""Cases, and the files that hold and list them."""
