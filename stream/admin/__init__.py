"""What an operator asks of a deployment: its status, model, rules, dead letters and exports."""
