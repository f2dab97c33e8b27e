import unittest

from wordcount import top_words


class TopWords(unittest.TestCase):
    def test_case_and_punctuation_do_not_matter(self):
        self.assertEqual(top_words("The cat, the hat. THE end!", 1), [("the", 3)])

    def test_ties_are_in_alphabetical_order(self):
        self.assertEqual(top_words("b a b a c", 2), [("a", 2), ("b", 2)])
