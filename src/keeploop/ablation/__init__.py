"""`ablation`: measures what a finished campaign loses without each of its kept changes."""
