"""Record spans in an app, deliver them and score them."""
