"""Finds the most common words in a text."""


def top_words(text, count):
    words = [word.strip(".,;!?").lower() for word in text.split()]
    distinct = []
    for word in words:
        if word not in distinct:
            distinct.append(word)
    totals = [(word, words.count(word)) for word in distinct]
    return sorted(totals, key=lambda total: (-total[1], total[0]))[:count]
