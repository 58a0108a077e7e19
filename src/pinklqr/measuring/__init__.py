"""What a noise does on any task, measured on its episodes, and which color covers most there."""
