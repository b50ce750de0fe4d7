"""Ranks sentences by how near they are in meaning to a question, with the MiniLM model.

pip install huggingface_hub 'tokenizers>=1'
python examples/rank_sentences.py ["QUESTION" "SENTENCE"...]
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tilewright as tw

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TEXTS = [
    "How do I keep bread from going stale?",
    "The train to the coast leaves at a quarter past nine.",
    "Wrap the loaf in cloth and store it somewhere cool.",
    "A compiler turns source code into machine instructions.",
    "Sourdough needs only flour, water and salt.",
]

question, *sentences = texts = sys.argv[1:] or TEXTS
# It pads every sentence to 128 tokens.
tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
encoded = tokenizer.encode_batch(texts)
ids = np.array([each.ids for each in encoded], np.int64)
mask = np.array([each.attention_mask for each in encoded], np.int64)

model = tw.onnx.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
states = model.run({"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})["last_hidden_state"]

# A sentence's vector is the sum of its tokens' vectors, scaled to length 1.
vectors = (states * mask[..., None]).sum(axis=1)
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
print(question)
for score, sentence in sorted(zip(vectors[1:] @ vectors[0], sentences, strict=True), reverse=True):
    print(f"{score:5.2f}  {sentence}")
