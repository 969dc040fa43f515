"""Cases built from their labels."""
