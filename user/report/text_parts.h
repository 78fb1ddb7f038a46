/* The parts that the text report is made of, for text.c, diffs and the live view. */
#pragma once

#include "report/text_page.h"

/* "1 thread", "9 threads" */
#define COUNTED(count, noun) human_count(count).text, noun, (count) == 1 ? "" : "s"

/* text.c */

void text_print_subject(struct page *page, const struct result *result);
void text_print_caveats(struct page *page, const struct result *result);

/* text_sites.c */

/* @lead, the site and the callers that fit; if verbose, the whole stack, a frame to a line. */
void text_print_site(struct page *page, int indent, const char *lead, struct site site);
void text_print_stack(struct page *page, int indent, struct site site, uint32_t max_frames);
/* The function of @site for a table, or NULL if it has no stack. */
char *text_site_function(struct site site);
/* The name of a lock for a sentence, in its ink. */
char *text_lock_name(const struct page *page, const struct lock_class *lock);
/* Its name for a table, with how many there are: "Conn::Conn (512)". */
char *text_lock_label(const struct lock_class *lock);

/* text_findings.c */

/* @label stands before the title, in @ink. */
void text_print_finding_title(struct page *page, const struct finding *finding, const char *label,
			      enum ink ink);
void text_print_severity_and_title(struct page *page, const struct finding *finding);
void text_print_evidence(struct page *page, const struct finding *finding);
void text_print_finding(struct page *page, const struct finding *finding);
void text_print_findings(struct page *page, const struct result *result);
/* Whether there is an error or a warning. */
bool text_has_alarm(const struct result *result);
/* Whether a deadlock has told the story of @lock already. */
bool text_is_deadlocked(const struct result *result, const struct lock_class *lock);

/* text_holders.c */

/* The code that caused the most waiting for @lock, or NULL if none is known. */
const struct holder *text_main_holder(const struct lock_class *lock);
/* Who caused the waiting for @lock, why they were slow, and who waited. */
void text_print_holders(struct page *page, const struct lock_class *lock, size_t max_holders);

/* text_waits.c */

/* The long ones: for @only, or with NULL for every lock. */
void text_print_open_waits(struct page *page, const struct result *result,
			   const struct lock_class *only);

/* text_locks.c */

/* @all_rows is for a user who chose the rows, with --top. */
void text_print_locks(struct page *page, const struct result *result, bool all_rows);
void text_print_spans(struct page *page, const struct result *result);
void text_print_unclassified(struct page *page, const struct result *result);
