"""x."""


def draw(page, datasets):
    page.rows(1)
