"""The files of a kit's bench. They are copied as they are, and import nothing of cotune."""
