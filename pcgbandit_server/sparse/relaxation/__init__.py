"""Learning to Relax (Khodak, Chow, Balcan and Talwalkar, 2024): a learned relaxation factor."""
