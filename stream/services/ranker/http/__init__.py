"""The ranker's HTTP API: its routes, who may call them, and the server that carries them."""
