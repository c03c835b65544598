"""The host memory that inference servers take, told from their flags."""
