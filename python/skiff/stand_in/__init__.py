"""What `skiff.as_paddle` puts in the place of Paddle's packages."""
