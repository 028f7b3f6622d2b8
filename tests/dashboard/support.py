FULL_KEY, READ_KEY = "the-full-key", "the-read-key"
MARKUP = '<img src=x onerror="document.title=1"> & #/?id=%20'
PAGES = ["Try it", "Users", "Items", "Health", "Quality", "Models"]


def sign_in(page, key):
    page.get_by_label("API key", exact=True).fill(key)
    page.keyboard.press("Enter")


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def go(page, title):
    page.get_by_role("navigation").get_by_role("link", name=title).click()
    page.get_by_role("heading", name=title, exact=True).wait_for()
