from django.db import models


class Note(models.Model):
    text = models.TextField()
    file = models.FileField(upload_to="notes")

    def __str__(self):
        return self.text
