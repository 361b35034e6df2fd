#include "plot/symbols.h"

// clang-format off
static const Glyph symbols[] = {
    {"alpha", "α", SYMBOL_LETTER}, {"beta", "β", SYMBOL_LETTER}, {"gamma", "γ", SYMBOL_LETTER},
    {"delta", "δ", SYMBOL_LETTER}, {"epsilon", "ϵ", SYMBOL_LETTER}, {"varepsilon", "ε", SYMBOL_LETTER},
    {"zeta", "ζ", SYMBOL_LETTER}, {"eta", "η", SYMBOL_LETTER}, {"theta", "θ", SYMBOL_LETTER},
    {"vartheta", "ϑ", SYMBOL_LETTER}, {"iota", "ι", SYMBOL_LETTER}, {"kappa", "κ", SYMBOL_LETTER},
    {"lambda", "λ", SYMBOL_LETTER}, {"mu", "μ", SYMBOL_LETTER}, {"nu", "ν", SYMBOL_LETTER}, {"xi", "ξ", SYMBOL_LETTER},
    {"pi", "π", SYMBOL_LETTER}, {"varpi", "ϖ", SYMBOL_LETTER}, {"rho", "ρ", SYMBOL_LETTER},
    {"varrho", "ϱ", SYMBOL_LETTER}, {"sigma", "σ", SYMBOL_LETTER}, {"varsigma", "ς", SYMBOL_LETTER},
    {"tau", "τ", SYMBOL_LETTER}, {"upsilon", "υ", SYMBOL_LETTER}, {"phi", "ϕ", SYMBOL_LETTER},
    {"varphi", "φ", SYMBOL_LETTER}, {"chi", "χ", SYMBOL_LETTER}, {"psi", "ψ", SYMBOL_LETTER},
    {"omega", "ω", SYMBOL_LETTER}, {"ell", "ℓ", SYMBOL_LETTER}, {"hbar", "ℏ", SYMBOL_LETTER},
    {"Gamma", "Γ", SYMBOL_UPRIGHT}, {"Delta", "Δ", SYMBOL_UPRIGHT}, {"Theta", "Θ", SYMBOL_UPRIGHT},
    {"Lambda", "Λ", SYMBOL_UPRIGHT}, {"Xi", "Ξ", SYMBOL_UPRIGHT}, {"Pi", "Π", SYMBOL_UPRIGHT},
    {"Sigma", "Σ", SYMBOL_UPRIGHT}, {"Upsilon", "Υ", SYMBOL_UPRIGHT}, {"Phi", "Φ", SYMBOL_UPRIGHT},
    {"Psi", "Ψ", SYMBOL_UPRIGHT}, {"Omega", "Ω", SYMBOL_UPRIGHT}, {"odot", "⊙", SYMBOL_UPRIGHT},
    {"sun", "⊙", SYMBOL_UPRIGHT}, {"oplus", "⊕", SYMBOL_UPRIGHT}, {"earth", "⊕", SYMBOL_UPRIGHT},
    {"star", "⋆", SYMBOL_UPRIGHT}, {"ast", "∗", SYMBOL_UPRIGHT}, {"bullet", "•", SYMBOL_UPRIGHT},
    {"circ", "∘", SYMBOL_UPRIGHT}, {"degree", "°", SYMBOL_UPRIGHT}, {"prime", "′", SYMBOL_UPRIGHT},
    {"dagger", "†", SYMBOL_UPRIGHT}, {"infty", "∞", SYMBOL_UPRIGHT}, {"partial", "∂", SYMBOL_UPRIGHT},
    {"nabla", "∇", SYMBOL_UPRIGHT}, {"sum", "∑", SYMBOL_UPRIGHT}, {"prod", "∏", SYMBOL_UPRIGHT},
    {"int", "∫", SYMBOL_UPRIGHT}, {"perp", "⊥", SYMBOL_UPRIGHT}, {"parallel", "∥", SYMBOL_UPRIGHT},
    {"langle", "⟨", SYMBOL_UPRIGHT}, {"rangle", "⟩", SYMBOL_UPRIGHT}, {"vert", "|", SYMBOL_UPRIGHT},
    {"mid", "|", SYMBOL_UPRIGHT}, {"lvert", "|", SYMBOL_UPRIGHT}, {"rvert", "|", SYMBOL_UPRIGHT},
    {"ldots", "…", SYMBOL_UPRIGHT}, {"dots", "…", SYMBOL_UPRIGHT}, {"cdots", "⋯", SYMBOL_UPRIGHT},
    {"AA", "Å", SYMBOL_UPRIGHT}, {"|", "‖", SYMBOL_UPRIGHT}, {",", "\u2009", SYMBOL_UPRIGHT},
    {":", "\u2009", SYMBOL_UPRIGHT}, {";", " ", SYMBOL_UPRIGHT}, {"quad", "\u2003", SYMBOL_UPRIGHT},
    {"qquad", "\u2003\u2003", SYMBOL_UPRIGHT}, {"!", "", SYMBOL_UPRIGHT}, {"left", "", SYMBOL_UPRIGHT},
    {"right", "", SYMBOL_UPRIGHT}, {"big", "", SYMBOL_UPRIGHT}, {"Big", "", SYMBOL_UPRIGHT},
    {"displaystyle", "", SYMBOL_UPRIGHT}, {"textstyle", "", SYMBOL_UPRIGHT}, {"ensuremath", "", SYMBOL_UPRIGHT},
    {"times", "×", SYMBOL_OPERATOR}, {"cdot", "·", SYMBOL_OPERATOR}, {"pm", "±", SYMBOL_OPERATOR},
    {"mp", "∓", SYMBOL_OPERATOR}, {"le", "≤", SYMBOL_OPERATOR}, {"leq", "≤", SYMBOL_OPERATOR},
    {"ge", "≥", SYMBOL_OPERATOR}, {"geq", "≥", SYMBOL_OPERATOR}, {"ne", "≠", SYMBOL_OPERATOR},
    {"neq", "≠", SYMBOL_OPERATOR}, {"ll", "≪", SYMBOL_OPERATOR}, {"gg", "≫", SYMBOL_OPERATOR},
    {"lesssim", "≲", SYMBOL_OPERATOR}, {"gtrsim", "≳", SYMBOL_OPERATOR}, {"sim", "∼", SYMBOL_OPERATOR},
    {"simeq", "≃", SYMBOL_OPERATOR}, {"approx", "≈", SYMBOL_OPERATOR}, {"equiv", "≡", SYMBOL_OPERATOR},
    {"propto", "∝", SYMBOL_OPERATOR}, {"to", "→", SYMBOL_OPERATOR}, {"rightarrow", "→", SYMBOL_OPERATOR},
    {"leftarrow", "←", SYMBOL_OPERATOR}, {"in", "∈", SYMBOL_OPERATOR}, {"otimes", "⊗", SYMBOL_OPERATOR},
    {"hat", "\u0302", SYMBOL_ACCENT}, {"widehat", "\u0302", SYMBOL_ACCENT}, {"tilde", "\u0303", SYMBOL_ACCENT},
    {"widetilde", "\u0303", SYMBOL_ACCENT}, {"bar", "\u0304", SYMBOL_ACCENT}, {"overline", "\u0305", SYMBOL_ACCENT},
    {"dot", "\u0307", SYMBOL_ACCENT}, {"ddot", "\u0308", SYMBOL_ACCENT}, {"vec", "\u20D7", SYMBOL_ACCENT},
};
// clang-format on

const Glyph *symbol_find(const char *command)
{
    for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++)
        if (g_str_equal(symbols[i].command, command))
            return &symbols[i];
    return NULL;
}

static gunichar substitute(gunichar letter, const char *letters, const char *forms)
{
    const char *found = g_utf8_strchr(letters, -1, letter);
    return found ? g_utf8_get_char(g_utf8_offset_to_pointer(forms, found - letters)) : letter;
}

gunichar symbol_script_letter(gunichar letter)
{
    return substitute(letter, "BEFHILMR", "ℬℰℱℋℐℒℳℛ");
}

gunichar symbol_double_letter(gunichar letter)
{
    return substitute(letter, "CHNPQRZ", "ℂℍℕℙℚℝℤ");
}
