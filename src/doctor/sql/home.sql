-- The catalog.
SELECT false, 'no router is running', 'Start one with shoal serve.'
WHERE NOT EXISTS (SELECT FROM shoal.routers WHERE is_live)
UNION ALL
SELECT false, format('job %s is held up while %s: %s', id, phase, error),
       'It tries again by itself once the cause is mended.'
FROM shoal.jobs WHERE error IS NOT NULL AND phase NOT IN ('done', 'failed', 'reverted')
