-- Keeps writes to spare rows out of the mirrors, which would send them back to their owner.

-- Any role may write logical messages, so Shoal's carry this as their prefix.
CREATE FUNCTION shoal.message_prefix() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT 'shoal ' || encode(sha256(textsend('messages ' || secret)), 'hex')
          FROM shoal.cluster);
END $$;

-- Mirrors skip what this transaction changes between mute(true) and mute(false), or its end. Calls
-- nest, and are undone with their savepoint.
CREATE FUNCTION shoal.mute(is_muted boolean) RETURNS pg_lsn LANGUAGE plpgsql AS $$
BEGIN
  RETURN pg_logical_emit_message(true, shoal.message_prefix(),
                                 CASE WHEN is_muted THEN 'mute' ELSE 'unmute' END);
END $$;
