//! The elements and attributes that draw. Whatever is not named here is removed.

use std::collections::HashSet;
use std::sync::LazyLock;

const ELEMENTS: &str = "svg g defs symbol use switch a view title desc style image \
    path rect circle ellipse line polyline polygon text tspan textPath \
    marker pattern clipPath mask linearGradient radialGradient stop \
    filter feBlend feColorMatrix feComponentTransfer feComposite feConvolveMatrix feDiffuseLighting feDisplacementMap \
    feDistantLight feDropShadow feFlood feFuncA feFuncB feFuncG feFuncR feGaussianBlur feImage feMerge feMergeNode \
    feMorphology feOffset fePointLight feSpecularLighting feSpotLight feTile feTurbulence \
    animate animateMotion animateTransform set mpath";

const ATTRIBUTES: &str = "id class style lang role media type version baseProfile systemLanguage requiredFeatures \
    requiredExtensions focusable \
    x y x1 y1 x2 y2 cx cy r rx ry fx fy fr dx dy z width height d points pathLength viewBox preserveAspectRatio \
    transform transform-origin transform-box \
    fill fill-opacity fill-rule stroke stroke-dasharray stroke-dashoffset stroke-linecap stroke-linejoin \
    stroke-miterlimit stroke-opacity stroke-width paint-order vector-effect opacity color display visibility overflow \
    clip clip-path clip-rule mask mask-type filter isolation mix-blend-mode enable-background pointer-events cursor \
    color-interpolation color-interpolation-filters color-rendering shape-rendering text-rendering image-rendering \
    marker marker-start marker-mid marker-end markerUnits markerWidth markerHeight refX refY orient \
    font font-family font-size font-size-adjust font-stretch font-style font-variant font-weight font-kerning \
    text-anchor text-decoration text-overflow white-space letter-spacing word-spacing writing-mode direction \
    unicode-bidi alignment-baseline baseline-shift dominant-baseline textLength lengthAdjust rotate startOffset \
    method spacing side \
    gradientUnits gradientTransform spreadMethod offset stop-color stop-opacity \
    patternUnits patternContentUnits patternTransform clipPathUnits maskUnits maskContentUnits \
    filterUnits primitiveUnits in in2 result mode operator k1 k2 k3 k4 values tableValues slope intercept amplitude \
    exponent order kernelMatrix kernelUnitLength divisor bias targetX targetY edgeMode preserveAlpha surfaceScale \
    diffuseConstant specularConstant specularExponent lighting-color azimuth elevation pointsAtX pointsAtY pointsAtZ \
    limitingConeAngle scale xChannelSelector yChannelSelector stdDeviation flood-color flood-opacity radius \
    baseFrequency numOctaves seed stitchTiles \
    attributeName attributeType begin dur end min max restart repeatCount repeatDur calcMode keyTimes keySplines \
    keyPoints from to by additive accumulate path";

pub(super) fn is_element(name: &str) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| ELEMENTS.split(' ').collect());
    KNOWN.contains(name)
}

/// `href` is left out, since its value decides whether it may stay.
pub(super) fn is_attribute(name: &str) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| ATTRIBUTES.split(' ').collect());
    KNOWN.contains(name)
}
