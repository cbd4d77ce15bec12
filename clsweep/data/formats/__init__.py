"""The forms in which users have their images. A reading is named, conventional or the only one; else it is refused."""
