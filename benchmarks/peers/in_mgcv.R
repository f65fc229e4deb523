# An additive model of the pooled rows by mgcv. Prints its test score and the seconds from the files to that.
# Rscript in_mgcv.R FOLDER gam|bam LOSS [CATEGORICAL,...]
suppressMessages(library(mgcv))
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
loss <- arguments[3]
started <- proc.time()[["elapsed"]]

parts <- lapply(c("train", "test"), function(part) read.csv(file.path(folder, paste0(part, ".csv.gz")), na.strings = c("", "NA")))
rows <- do.call(rbind, parts)
is_train <- seq_len(nrow(rows)) <= nrow(parts[[1]])
terms <- character()
for (name in setdiff(names(rows), c("label", if (loss == "cox") c("time", "site")))) {
    values <- rows[[name]]
    if (!is.numeric(values) || name %in% c("site", strsplit(arguments[4], ",")[[1]])) {
        rows[[name]] <- factor(ifelse(is.na(values), "(missing)", values))
        terms <- c(terms, if (nlevels(rows[[name]]) > 2) sprintf("s(%s, bs = 're')", name) else name)
        next
    }
    if (anyNA(values[is_train])) {
        rows[[paste0(name, "_gap")]] <- as.numeric(is.na(values))
        terms <- c(terms, paste0(name, "_gap"))
    }
    rows[[name]][is.na(values)] <- mean(values[is_train], na.rm = TRUE)
    distinct <- length(unique(rows[[name]][is_train]))
    curve <- sprintf("s(%s, bs = 'cs', k = %d)", name, min(10, distinct))
    terms <- c(terms, if (distinct >= 8) curve else if (distinct > 1) name)
}
train <- rows[is_train, ]
test <- rows[!is_train, ]

family <- switch(loss, squared = gaussian(), logistic = binomial(), poisson = quasipoisson(), cox = cox.ph())
model <- if (loss == "cox") {
    train$stratum <- as.integer(factor(train$site))
    test$stratum <- 1
    gam(reformulate(terms, "cbind(time, stratum)"), family, train, weights = label, method = "REML")
} else if (arguments[2] == "bam") {
    bam(reformulate(terms, "label"), family, train, discrete = TRUE, nthreads = parallel::detectCores(), drop.unused.levels = FALSE)
} else {
    gam(reformulate(terms, "label"), family, train, method = "REML", drop.unused.levels = FALSE)
}
z <- as.vector(predict(model, test))
b <- test$label
score <- switch(loss,
    squared = sqrt(mean((z - b)^2)),
    logistic = mean(log1p(exp(z)) - b * z),
    poisson = mean(poisson()$dev.resids(b, exp(z), 1)),
    cox = mean((outer(z, z, ">") + outer(z, z, "==") / 2)[outer(test$time, test$time, "<") & b > 0])
)
cat(score, proc.time()[["elapsed"]] - started, "\n")
