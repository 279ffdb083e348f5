"""The blocks that a model is a list of. Each turns documents into columns of its own kind."""

from es_features.models.blocks.block import Block, TrainingBlock
from es_features.models.blocks.encoder import EncoderBlock
from es_features.models.blocks.keywords import KeywordBlock
from es_features.models.blocks.skipgrams import SkipGramBlock
from es_features.models.blocks.subwords import SubwordBlock

__all__ = ["BLOCKS", "Block", "TrainingBlock"]

BLOCKS: dict[str, type[Block]] = {
    block.name: block for block in (SkipGramBlock, SubwordBlock, KeywordBlock, EncoderBlock)
}
