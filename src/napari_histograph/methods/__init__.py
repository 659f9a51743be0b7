"""The classifiers: a folder for each family, with its networks, training and prediction."""
