"""Fine-tuning: the targets of each mode, and the training loop that the modes share."""
