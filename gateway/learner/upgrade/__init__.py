"""A change of model: noticing it, running BudgetAPO, and testing the winner."""
