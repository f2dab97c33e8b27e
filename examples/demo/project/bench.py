import random
import time

from wordcount import top_words

pick = random.Random(0)
text = " ".join(f"Word{int(pick.paretovariate(0.4)) % 60}," for _ in range(6000))

began = time.process_time()
for _ in range(3):
    top_words(text, 10)
print(f"{(time.process_time() - began) * 1000:.3f} ms")
