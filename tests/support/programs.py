import shutil


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
