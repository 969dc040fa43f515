"""What is known about each delegate, as data, and the reasons and remedies that follow from it for a node."""
