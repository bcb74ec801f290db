-- Cancel requests that have come to a router without their session. They are kept on home, since
-- any role may listen to a notification. See cli/cancel_relay.cpp.

CREATE UNLOGGED TABLE shoal.cancel_request (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  sender text NOT NULL,
  process bigint NOT NULL,
  secret bigint NOT NULL,
  asked_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

-- NULL if there is no other router to ask.
CREATE FUNCTION shoal.ask_cancel(router_id text, process bigint, secret bigint) RETURNS uuid
LANGUAGE sql
BEGIN ATOMIC
  SELECT set_config('synchronous_commit', 'off', true), pg_notify('shoal_cancel', '');
  INSERT INTO shoal.cancel_request (sender, process, secret) SELECT router_id, process, secret
  WHERE EXISTS (SELECT FROM shoal.router WHERE id <> router_id AND NOT shoal.is_silent(seen_at))
  RETURNING id;
END;

-- A router takes a request well before its sender gives up and lets the client go on.
CREATE FUNCTION shoal.cancels_for(router_id text)
RETURNS TABLE (id uuid, process bigint, secret bigint) LANGUAGE sql
BEGIN ATOMIC
  SELECT r.id, r.process, r.secret FROM shoal.cancel_request r
  WHERE sender <> router_id AND asked_at > clock_timestamp() - interval '2 s';
END;

CREATE FUNCTION shoal.answer_cancel(request uuid) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT set_config('synchronous_commit', 'off', true);
  DELETE FROM shoal.cancel_request WHERE id = request;
END;

CREATE FUNCTION shoal.unanswered_cancels(router_id text) RETURNS SETOF uuid LANGUAGE sql
BEGIN ATOMIC
  SELECT set_config('synchronous_commit', 'off', true);
  DELETE FROM shoal.cancel_request WHERE id IN (
    SELECT id FROM shoal.cancel_request WHERE asked_at < clock_timestamp() - interval '3 s'
    FOR UPDATE SKIP LOCKED);
  SELECT id FROM shoal.cancel_request WHERE sender = router_id;
END;
