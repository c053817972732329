"""What really connects between the machines, and how well."""
