"""`skiff serve`: models and OCR over HTTP. Its only interfaces are the command and the routes."""
