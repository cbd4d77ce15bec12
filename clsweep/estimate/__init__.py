"""What `plan` predicts: the operations that runs take, and how fast machines do them."""
