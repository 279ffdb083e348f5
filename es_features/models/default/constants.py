"""The default model's tuned constants. Folds of training sets chose them, and never a test set."""

# What the model reads.

#: Grams of four and five lemmas repay their time past this many tokens, in all and in a mean text.
LARGE_CORPUS, LONG_TEXT = 2_500_000, 50
#: The most unlabeled documents that it learns from, and the most tokens in them. More add little.
MOST_UNLABELED, MOST_UNLABELED_TOKENS = 50_000, 15_000_000

# How it scales columns.

#: The power of a column's naive Bayes log-ratio. At 1, the ratios would overfit rare columns.
RATIO_POWER = 0.6
#: The exponent of all scales, for short texts and for long ones. In a short text, a high one
#: would let a rare word drown the rest.
LEAST_EXPONENT, MOST_EXPONENT = 0.6, 1.1
#: A text is short up to this many distinct lemmas, and long from four times as many.
SHORT_TEXT = 12
#: An unknown lemma lengthens a row as much as this many typical ones: itself, and its grams.
UNKNOWN_LEMMA = 2

# How large it may be.

#: The budget of columns grows with the labeled rows. The least takes about 12 MB.
COLUMNS_PER_ROW, LEAST_BUDGET, MOST_BUDGET = 20, 500_000, 7_000_000
#: The shares of the budget that subwords and keywords may take. Skip-grams get the rest.
SUBWORD_BUDGET_SHARE, KEYWORD_BUDGET_SHARE = 1 / 3, 1 / 4
#: The discount on longer grams by which the budget ranks them, before a recipe is chosen.
TYPICAL_DECAY = 0.8
#: The most weights for each column of the budget. Each takes 6 bytes.
WEIGHTS_PER_COLUMN = 2
#: A weight is dropped when its effect on all training decisions, as a root of summed squares, is
#: below this. On folds of twelve sets, that raised the log loss by a thousandth.
LEAST_EFFECT = 0.03

# How it fits.

#: Missing a rare class costs more, by its rarity to this power.
RARITY_POWER = 0.7
#: With more outputs than this, each has few rows of its own, and needs a higher C.
FEW_OUTPUTS = 5
#: Above this log loss, about a quarter of the rows go wrong, and a lower C is worth trying.
NOISY_LOSS = 0.8
#: The cost of an error on a row that a model has labeled, and is sure of. A person's label costs 1.
PSEUDO_COST = 0.2

# How it fits many outputs.

#: With more outputs than this, eight of them hold under a quarter of the rows, and get weights only
#: for the columns that their own rows hold.
MANY_OUTPUTS = 32
#: Eight outputs are fitted against this many chosen negatives for each row of their own.
NEGATIVES = 4
#: Or against more, until the whole fit reads this many rows, which takes seconds.
LEAST_READS = 3_000_000
#: The negatives are chosen in this many rounds, each from this many times as many rows.
SAMPLING_ROUNDS, SCREENED = 4, 30
#: An output's own rows are few, so an error on one costs this many errors on the others.
POSITIVE_COST = 2
#: Against all rows of a large set, the duality gap must be this many times smaller. The many rows
#: near the margin each have a tiny gap, and together they cost over half a point.
CLOSENESS = 6
#: Where one fit would read more rows than this, a pilot on a sample chooses the recipe.
PILOT_READS = 1_000_000
#: The most rows of a pilot, and the least and most outputs that it aims for.
PILOT_ROWS, PILOT_OUTPUTS = 30_000, (64, 128)
#: The share of subwords that a pilot also tries, as names, codes and languages need.
HIGH_SUBWORD_SHARE = 0.8
#: About what calibration multiplies raw decisions by. It weighs those that a shortlist leaves out.
TYPICAL_SLOPE = 5.0

# How it validates.

#: Folds are added until this many rows are held out, which measures accuracy to about 2 points.
ENOUGH_HELD_OUT = 1400
#: Up to this many rows, folds are a quarter of their usual size, which removes a bias of 2 points.
FEW_ROWS = 500
#: The most rows of one fold that are scored.
MOST_SCORED = 10_000
#: With fewer held-out rows, choosing among recipes would only follow noise.
TOO_FEW_TO_CHOOSE = 100
#: With fewer held-out rows, a gain from unlabeled text cannot be told from chance.
TOO_FEW_TO_JUDGE = 20
#: The squared lengths of the keywords that are tried, where the text's is 1. The first is typical.
KEYWORD_SHARES = (0.3, 0.1, 1.0)

# How an encoder teaches.

#: The encoder's shares of the blend that validation tries. The first is for too few labels to tell.
ENCODER_SHARES = (1.0, 0.0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9)
#: The least and the most share of an encoder that is kept.
KEPT_SHARES = (0.1, 0.9)
#: C for the vectors. As with text, many outputs take ten times as much.
VECTOR_C = 0.4
#: With fewer labels, the classes' means alone do as well as they do together with an SVM.
ROWS_FOR_MARGINS = 1000
#: The covariance is shrunk by this number over the number of labels, within these bounds.
SHRINKAGE_ROWS, SHRINKAGES = 400, (0.3, 3.3)
#: How often the classes' means move towards the unlabeled texts, and the number of labels from
#: which that no longer helps the student.
ROUNDS, ROWS_WITHOUT_ROUNDS = 3, 200
#: With more classes than this, their means differ in length mostly by chance, and are evened out.
MANY_MEANS = 20
