package standins;

import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import org.apache.lucene.analysis.TokenStream;
import org.apache.lucene.analysis.email.UAX29URLEmailTokenizer;
import org.apache.lucene.analysis.miscellaneous.RemoveDuplicatesTokenFilter;
import org.apache.lucene.analysis.pattern.PatternCaptureGroupTokenFilter;
import org.apache.lucene.analysis.util.CharTokenizer;
import org.elasticsearch.common.settings.Settings;
import org.elasticsearch.index.analysis.TokenFilterFactory;
import org.elasticsearch.index.analysis.TokenizerFactory;
import org.elasticsearch.index.similarity.ScriptedSimilarity;
import org.elasticsearch.indices.analysis.AnalysisModule.AnalysisProvider;
import org.elasticsearch.plugins.AnalysisPlugin;
import org.elasticsearch.plugins.Plugin;
import org.elasticsearch.plugins.ScriptPlugin;
import org.elasticsearch.script.ScriptContext;
import org.elasticsearch.script.ScriptEngine;
import org.elasticsearch.script.SimilarityScript;

/**
 * Stands in for the parts of Painless and analysis-common that Elastic's test distribution lacks.
 * It refuses anything else, so a change to index_templates/ cannot pass the tests unnoticed.
 */
public class StandIns extends Plugin implements AnalysisPlugin, ScriptPlugin {
    private static final String SCRIPT =
        "return query.boost > 1 ? query.boost * Math.round(6 * doc.freq) : doc.freq;";

    @Override
    public Map<String, AnalysisProvider<TokenizerFactory>> getTokenizers() {
        return Map.of(
            "char_group", AnalysisPlugin.requiresAnalysisSettings(
                (index, environment, name, settings) -> splittingOnSpaces(name, settings)),
            // Only the index that security keeps for itself uses this tokenizer and the two filters.
            "uax_url_email", (index, environment, name, settings) ->
                TokenizerFactory.newFactory(name, UAX29URLEmailTokenizer::new));
    }

    @Override
    public Map<String, AnalysisProvider<TokenFilterFactory>> getTokenFilters() {
        return Map.of(
            "pattern_capture", AnalysisPlugin.requiresAnalysisSettings((index, environment, name, settings) -> {
                var patterns = settings.getAsList("patterns").stream().map(Pattern::compile).toArray(Pattern[]::new);
                return new Filter(name, tokens -> new PatternCaptureGroupTokenFilter(tokens, true, patterns));
            }),
            "unique", (index, environment, name, settings) -> new Filter(name, RemoveDuplicatesTokenFilter::new));
    }

    @Override
    public ScriptEngine getScriptEngine(Settings settings, Collection<ScriptContext<?>> contexts) {
        return new OneScript();
    }

    private static TokenizerFactory splittingOnSpaces(String name, Settings settings) {
        if (!settings.getAsList("tokenize_on_chars").equals(List.of(" "))) {
            throw new IllegalArgumentException("the stand-in for char_group splits only on spaces");
        }
        int longest = settings.getAsInt("max_token_length", CharTokenizer.DEFAULT_MAX_WORD_LEN);
        return TokenizerFactory.newFactory(name, () ->
            new CharTokenizer(TokenStream.DEFAULT_TOKEN_ATTRIBUTE_FACTORY, longest) {
                @Override
                protected boolean isTokenChar(int character) {
                    return character != ' ';
                }
            });
    }

    private record Filter(String name, UnaryOperator<TokenStream> wrap) implements TokenFilterFactory {
        @Override
        public TokenStream create(TokenStream tokens) {
            return wrap.apply(tokens);
        }
    }

    private static class OneScript implements ScriptEngine {
        @Override
        public String getType() {
            return "painless";
        }

        @Override
        public Set<ScriptContext<?>> getSupportedContexts() {
            return Set.of(SimilarityScript.CONTEXT);
        }

        @Override
        public <T> T compile(String name, String source, ScriptContext<T> context, Map<String, String> options) {
            if (!context.equals(SimilarityScript.CONTEXT) || !source.equals(SCRIPT)) {
                throw new IllegalArgumentException("the stand-in for Painless runs only the similarity of es-features");
            }
            return context.factoryClazz.cast((SimilarityScript.Factory) Frequency::new);
        }
    }

    /** SCRIPT in Java. Painless has only the Math.round that takes a double. */
    private static class Frequency extends SimilarityScript {
        @Override
        public double execute(double weight, ScriptedSimilarity.Query query, ScriptedSimilarity.Field field,
                              ScriptedSimilarity.Term term, ScriptedSimilarity.Doc doc) {
            float boost = query.getBoost(), frequency = doc.getFreq();
            return boost > 1 ? boost * Math.round((double) (6 * frequency)) : frequency;
        }
    }
}
