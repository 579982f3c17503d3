"""Extract keywords with ls_svr, beside TF-IDF: python examples/keyword_extraction.py inspec-500.jsonl

Each line of the file is a JSON object with a list of "keywords", and text under any of "title", "abstract", "body"
and "conclusion". The text must not include the keyword line. docs/claims.md says where the Inspec abstracts come from.

The method is reconstructed from the abstract of a dissertation on least-squares SVMs. Candidates are the training
documents' keywords, and a candidate's features are its counts in each section. Matching whole phrases, dropping those
that never occur, and taking the logarithm of the counts are our additions.
"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer
from sklearn.model_selection import KFold

import svmopt

SECTIONS = ["title", "abstract", "body", "conclusion"]
LONGEST = 6  # words in a candidate


def words(text):
    return re.findall(r"\w+", text.casefold())


def keywords(document):
    return {" ".join(words(keyword)) for keyword in document["keywords"]}


def phrases(text):
    """Every run of up to LONGEST words that crosses no punctuation."""
    for clause in map(words, re.split(r"[.,;:!?()\[\]]", text or "")):
        for start in range(len(clause)):
            for stop in range(start + 1, min(start + LONGEST, len(clause)) + 1):
                yield " ".join(clause[start:stop])


def all_phrases(document):
    return [phrase for section in SECTIONS for phrase in phrases(document.get(section))]


def candidates(document, vocabulary):
    """The vocabulary's phrases that occur, and a row of features for each."""
    counts = [Counter(phrases(document.get(section))) for section in SECTIONS]
    found = sorted(vocabulary & set().union(*counts))
    return found, np.log1p([[count[phrase] for count in counts] for phrase in found])


def learn_ls_svr(documents):
    """A function from a document to its keywords, best first."""
    vocabulary, rows = set().union(*map(keywords, documents)), Counter()
    for document in documents:
        listed = keywords(document)
        for phrase, features in zip(*candidates(document, vocabulary), strict=True):
            rows[(*features, 1.0 if phrase in listed else -1.0)] += 1
    table, weights = np.array(list(rows)), np.array(list(rows.values()), dtype=float)
    X, y = table[:, :-1], table[:, -1]
    # The source repeats the rarer rows until the classes balance. Weights do the same, in a far smaller system.
    weights[y > 0] *= weights[y < 0].sum() / weights[y > 0].sum()
    model = svmopt.make("ls_svr", gamma=0.5).fit(X, y, sample_weight=weights)

    def extract(document):
        found, features = candidates(document, vocabulary)
        return best(found, model.predict(features) if found else [])

    return extract


def learn_tf_idf(documents, known_only, count=10):
    """The top phrases by TF-IDF: among the training keywords, or among all of up to three words with no stop word."""
    vocabulary = set().union(*map(keywords, documents))

    def allowed(phrase):
        parts = phrase.split()
        return phrase in vocabulary if known_only else len(parts) <= 3 and ENGLISH_STOP_WORDS.isdisjoint(parts)

    def analyse(document):
        return list(filter(allowed, all_phrases(document)))

    fitted = TfidfVectorizer(analyzer=analyse).fit(documents)
    idf = dict(zip(fitted.get_feature_names_out(), fitted.idf_, strict=True))
    unseen = 1 + np.log(1 + len(documents))  # scikit-learn's idf at a count of zero

    def extract(document):
        counts = Counter(analyse(document))
        return best(counts, [times * idf.get(phrase, unseen) for phrase, times in counts.items()])[:count]

    return extract


def best(found, scores):
    return [phrase for phrase, score in sorted(zip(found, scores, strict=True), key=lambda p: -p[1]) if score > 0]


METHODS = {
    "ls_svr, known keywords": learn_ls_svr,
    "TF-IDF, known keywords": lambda documents: learn_tf_idf(documents, known_only=True),
    "TF-IDF, any phrase": lambda documents: learn_tf_idf(documents, known_only=False),
}


def compare(documents, folds=5):
    """Precision, recall and F1 over all held-out keywords, those absent from the text included."""
    totals = {name: np.zeros(3) for name in METHODS}
    for train, test in KFold(folds, shuffle=True, random_state=0).split(documents):
        for name, learn in METHODS.items():
            extract = learn([documents[row] for row in train])
            for row in test:
                found, listed = set(extract(documents[row])), keywords(documents[row])
                totals[name] += len(found & listed), len(found), len(listed)
    right, given, wanted = pd.DataFrame(totals).T.to_numpy().T
    scores = {"precision": right / np.maximum(given, 1), "recall": right / wanted, "F1": 2 * right / (given + wanted)}
    return pd.DataFrame(scores, index=list(METHODS))


def read(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8-sig").split("\n") if line.strip()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, help="a JSON Lines file")
    corpus = parser.parse_args().corpus
    if not corpus.is_file():
        parser.error(f"there is no file {corpus}")
    print(compare(read(corpus)).to_string(float_format="%.3f"))
