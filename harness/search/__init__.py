"""Which trials to run next: Optuna studies, their waves, and the packs they form."""
