"""A workbench for bit-exact delta inference."""
