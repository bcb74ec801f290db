import java.math.BigDecimal;
import java.sql.*;
import java.util.*;

/** Uses the table accounts (ids 1 to 100, 100 each) through JDBC, and throws on a wrong answer. */
public class JdbcCheck {
  public static void main(String[] arguments) throws SQLException {
    try (Connection db = connect("")) {
      readsByKey(db);
      db.setAutoCommit(false);
      fetchesInPieces(db);
      fetchesInOrder(db, "SELECT id FROM accounts ORDER BY id");
      fetchesInOrder(db, "SELECT rank() OVER (ORDER BY id) FROM accounts ORDER BY 1");
      rollsBackToSavepoints(db);
      insertsBatch(db, 1000);
      failsWholeBatch(db);
    }
    try (Connection db = connect("reWriteBatchedInserts=true&prepareThreshold=-1&autosave=always")) {
      db.setAutoCommit(false);
      insertsBatch(db, 2000);
      readsByKey(db);
      try (ResultSet keys = db.getMetaData().getPrimaryKeys(null, "public", "accounts")) {
        keys.next();
        expect("id", keys.getString("COLUMN_NAME"));
      }
    }
  }

  static Connection connect(String options) throws SQLException {
    Map<String, String> env = System.getenv();
    String url =
        String.format(
            "jdbc:postgresql://%s:%s/%s?%s",
            env.get("PGHOST"), env.get("PGPORT"), env.get("PGDATABASE"), options);
    return DriverManager.getConnection(url, env.get("PGUSER"), env.get("PGPASSWORD"));
  }

  /** After five runs the driver names the statement and asks for binary results. */
  static void readsByKey(Connection db) throws SQLException {
    String sql = "SELECT id, ? FROM accounts WHERE id = ?";
    try (PreparedStatement find = db.prepareStatement(sql)) {
      for (long id = 1; id <= 40; id++) {
        find.setString(1, "é" + id);
        find.setObject(2, id <= 30 ? (Object) id : BigDecimal.valueOf(id));
        try (ResultSet rows = find.executeQuery()) {
          expect(true, rows.next());
          expect(id, rows.getLong(1));
          expect("é" + id, rows.getString(2));
          expect(ResultSetMetaData.columnNoNulls, rows.getMetaData().isNullable(1));
        }
      }
    }
  }

  static void fetchesInPieces(Connection db) throws SQLException {
    try (Statement statement = db.createStatement()) {
      statement.setFetchSize(7);
      ResultSet rows = statement.executeQuery("SELECT id FROM accounts");
      long sum = 0;
      while (rows.next()) {
        sum += rows.getLong(1);
        expect(1L, count(db, "id = " + rows.getLong(1)));
      }
      expect(5050L, sum);
    }
    db.commit();
  }

  static void fetchesInOrder(Connection db, String sql) throws SQLException {
    try (PreparedStatement statement = db.prepareStatement(sql)) {
      statement.setFetchSize(7);
      ResultSet rows = statement.executeQuery();
      for (long id = 1; id <= 100; id++) {
        expect(true, rows.next());
        expect(id, rows.getLong(1));
        expect(id, count(db, "id <= " + id));
      }
      expect(false, rows.next());
    }
    db.commit();
  }

  static void rollsBackToSavepoints(Connection db) throws SQLException {
    for (int round = 0; round < 7; round++) {
      Savepoint start = db.setSavepoint();
      try (Statement statement = db.createStatement()) {
        expect(100, statement.executeUpdate("DELETE FROM accounts"));
      }
      db.rollback(start);
      db.commit();
    }
    expect(100L, count(db, "true"));
  }

  static void insertsBatch(Connection db, long first) throws SQLException {
    try (PreparedStatement insert = db.prepareStatement("INSERT INTO accounts VALUES (?, 1)")) {
      for (long id = first; id < first + 100; id++) {
        insert.setLong(1, id);
        insert.addBatch();
      }
      expect(100, insert.executeBatch().length);
    }
    db.commit();
  }

  static void failsWholeBatch(Connection db) throws SQLException {
    try {
      insertsBatch(db, 950);
      throw new AssertionError("a duplicate key was accepted");
    } catch (BatchUpdateException failure) {
      expect("23505", failure.getSQLState());
    }
    db.rollback();
    expect(0L, count(db, "id BETWEEN 950 AND 999"));
  }

  static long count(Connection db, String condition) throws SQLException {
    try (Statement statement = db.createStatement()) {
      ResultSet rows = statement.executeQuery("SELECT count(*) FROM accounts WHERE " + condition);
      rows.next();
      return rows.getLong(1);
    }
  }

  static void expect(Object expected, Object actual) {
    if (!expected.equals(actual)) {
      throw new AssertionError("expected " + expected + ", got " + actual);
    }
  }
}
