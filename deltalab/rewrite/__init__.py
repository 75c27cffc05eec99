"""What changes an int8 model, and how a new model is compared with its original."""
