"""The oracle for the model's true value, which is the limit of a tree as its steps shrink."""
