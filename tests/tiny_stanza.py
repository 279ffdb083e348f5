"""Train Stanza models of a few kilobytes, so that tests run its real code with no download."""

import json
import logging

SENTENCES = [
    "The/the films/film were/be great/great ./.",
    "I/I loved/love the/the actors/actor ./.",
    "It/it was/be a/a waste/waste of/of time/time ./.",
    "We/we hated/hate these/this films/film ./.",
    "They/they did/do not/not like/like it/it ./.",
    "The/the lids/lid broke/break quickly/quickly ./.",
]


def train(folder):
    from stanza.models import lemmatizer, tagger, tokenizer
    from stanza.utils.datasets import prepare_tokenizer_data

    sentences = [[pair.split("/") for pair in line.split()] for line in SENTENCES * 5]
    text, conllu, labels, mwt = (
        str(folder / name) for name in ("t.txt", "t.conllu", "l", "m.json")
    )
    plain = " ".join(" ".join(word for word, _ in sentence) for sentence in sentences)
    (folder / "t.txt").write_text(plain.replace(" .", ".") + "\n\n")
    (folder / "t.conllu").write_text(
        "".join(
            "".join(
                f"{i}\t{word}\t{lemma}\tX\tX\t_\t{i - 1}\t{'dep' if i > 1 else 'root'}\t_\t_\n"
                for i, (word, lemma) in enumerate(sentence, 1)
            )
            + "\n"
            for sentence in sentences
        )
    )
    prepare_tokenizer_data.main([text, conllu, "-o", labels, "-m", mwt])
    files = f"--train_file {conllu} --eval_file {conllu}"
    trainers = {
        "tokenize": (
            tokenizer,
            f"--lang en --txt_file {text} --label_file {labels} --dev_txt_file {text} "
            f"--dev_label_file {labels} --mwt_json_file {mwt} --steps 150 --eval_steps 150 "
            "--emb_dim 8 --hidden_dim 16 --batch_size 8 --lr0 0.02 --dropout 0",
        ),
        "lemma": (lemmatizer, f"{files} --dict_only --no_pos"),
        "pos": (
            tagger,
            f"--lang en {files} --no_pretrain --no_char --max_steps 2 --eval_interval 2 "
            "--fix_eval_interval --hidden_dim 8 --deep_biaff_hidden_dim 8 "
            "--composite_deep_biaff_hidden_dim 8",
        ),
    }
    for name, (trainer, options) in trainers.items():
        saving = f"--shorthand en_tiny --cpu --save_dir {folder}/en/{name} --save_name tiny.pt"
        trainer.main(f"{options} {saving}".split())
    english = {name: {"tiny": {}} for name in trainers}
    english["packages"] = {"default": dict.fromkeys(trainers, "tiny")}
    (folder / "resources.json").write_text(json.dumps({"en": english}))
    logging.getLogger("stanza").setLevel(logging.ERROR)
    return folder
