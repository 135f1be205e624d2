// Sums and maxima of figures that are not negative.

export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
export const most = (items, of) => items.reduce((top, item) => Math.max(top, of(item)), 0);
