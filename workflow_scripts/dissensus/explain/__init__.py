"""Word attributions for a trained model's predictions, and their faithfulness and agreement."""
