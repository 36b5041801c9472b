# Writes R's answers for test_against_r.py, on simulated patients. Run it in this folder.
library(splines)
set.seed(1)
n <- 60
d <- data.frame(
  age = sample(20:85, n, TRUE), x = round(rnorm(n), 2), lab = signif(exp(rnorm(n, 0, 2)), 3),
  z = sample(c(rep(0, 36), round(rexp(24, 0.1), 1) + 0.1)),
  score = sample(c(rep(0, 24), 1:12, rep(13, 24))), year = sample(2001:2012, n, TRUE),
  vl = sample(10^(0:9), n, TRUE), titre = 2^sample(0:59), p = sample(1:60) / 20,
  female = runif(n) < 0.5, smoker = runif(n) < 0.4, sex = sample(c("F", "M"), n, TRUE),
  site = sample(c("east", "north", "west"), n, TRUE), a = sample(0:3, n, TRUE) / 10,
  b = sample(0:3, n, TRUE) / 10
)
write.csv(d, "patients.csv", row.names = FALSE)
d <- read.csv("patients.csv", stringsAsFactors = TRUE)
# New patients, who are a little and far beyond the fitted range.
new <- d[1:8, ]
for (name in c("age", "x", "lab", "z", "score", "year")) {
  new[[name]] <- min(d[[name]]) + diff(range(d[[name]])) * c(-2, -0.1, -0.001, 0.3, 0.9, 1.001, 1.1, 3)
}
write.csv(new, "new.csv", row.names = FALSE)

# Each column is recorded as one weighted sum of its rows, which any change would move.
sums <- function(m) paste(sprintf("%.12g", colSums(m[, -1, drop = FALSE] * sin(seq_len(nrow(m))))), collapse = " ")
answers <- lapply(readLines("formulas.txt"), function(right) {
  frame <- suppressWarnings(model.frame(as.formula(paste("~", right)), d, drop.unused.levels = TRUE))
  model <- terms(frame)
  beyond <- if (grepl("^(ns|bs|poly|scale)[(]", right)) {
    sums(model.matrix(model, suppressWarnings(model.frame(model, new, xlev = .getXlevels(model, frame)))))
  } else ""
  data.frame(right = right, fitted = sums(model.matrix(model, frame)), new = beyond)
})
write.table(do.call(rbind, answers), "answers.tsv", sep = "\t", quote = FALSE, row.names = FALSE)
