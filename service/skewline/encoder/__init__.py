"""The service's feature encoding as a scikit-learn transformer."""
